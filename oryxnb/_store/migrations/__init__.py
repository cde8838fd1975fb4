"""Reads what earlier releases stored in the current formats. The values computed here must never change.

- `v26_12_25` and `v26_12_29`: each release's hash version, and its records.
- `old_settings`: a result's settings, in a saved result or a run, from either release.
- `old_runs`: the set of cases of a run from either release.
- `old_keys`: finds the work that is stored under either release's keys.

Work is never rewritten or moved: a store may be read-only or shared with an older release, and an old export may be
imported at any time. So each function runs when an old record is read, and none hashes anything for a new store.
"""

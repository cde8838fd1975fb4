"""What earlier releases stored, read as today's shapes. Nothing here may change what it computes.

- `v26_12_25` and `v26_12_29`: each release's hash version, and its records.
- `settings`: a result's settings, in a saved result or a run, from either release.
- `old_keys`: finds the work that is stored under either release's keys.

Work is never rewritten or moved: a store may be read-only or shared with an older release, and an old export may be
imported at any time. So each function runs when an old record is met, and none hashes anything for a new store.
"""

"""Builds named arms from axes, and defines axis values: prompt files, git refs and variants."""

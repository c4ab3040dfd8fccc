"""Summarise, merge and solve: the three steps behind every table call, within a memory limit."""

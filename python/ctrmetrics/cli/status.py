"""The command's exit statuses."""

SUCCESS = 0
CONDITION_FAILED = 1
BAD_INPUT = 2
# Python's own status for an exception is 1, which would read as a failed condition.
UNFORESEEN = 3
# What a shell reports for a program that Ctrl-C killed.
INTERRUPTED = 130

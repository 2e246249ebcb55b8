"""The command's exit statuses."""

SUCCESS = 0
CONDITION_FAILED = 1
BAD_INPUT = 2
# What a shell reports for a program that Ctrl-C killed.
INTERRUPTED = 130

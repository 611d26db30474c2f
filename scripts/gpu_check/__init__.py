"""The program behind `make gpu-check`. It needs only the standard library.

To add a check, put a test under tests/python, or an entry into `steps.STEPS`.
"""

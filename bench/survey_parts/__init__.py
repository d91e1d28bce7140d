"""The parts of survey.py."""

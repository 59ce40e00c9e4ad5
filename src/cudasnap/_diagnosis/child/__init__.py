"""What runs in the subprocess of a trial. The process that asks for a check imports none of it."""

"""What runs in the subprocess of a trial. The process that asks for a check imports none of it.

`main.py` and `tools.py` are all that a framework's trial needs. They run on Python 3.8 and later and import
only the standard library, so the interpreter need not have cudasnap. The others try cudasnap's own work.
"""

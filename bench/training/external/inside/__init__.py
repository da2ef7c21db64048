"""The part of the kit that runs inside each Python process of a program, through a `sitecustomize` module.

It is copied there under another name. That Python may be an old one, has no pairedbench, and must start
quickly, so these modules import little and do without pathlib.
"""

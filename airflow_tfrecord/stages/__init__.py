"""
The stages of a build, each one plain function that can be run again, or twice at once.

In order: ``prepare``, ``analyze`` if there is a transform, then for each split ``encode``, ``plan``,
``write`` and ``finalize``, then ``publish``.
"""

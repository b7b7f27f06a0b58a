"""For tests of recordings, which also hold whichever lines and pauses the watch came upon."""

from nbprofile.frameworks.recorders import OF_WATCH


def unwatched(run):
    return run.events[~run.events["category"].isin(OF_WATCH)]

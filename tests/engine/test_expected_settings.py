"""Tags, labels and retention move no revision, so their calls have conditions of their own."""

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd_server.errors import ConflictError


async def test_a_tag_is_moved_or_removed_only_from_where_it_was_seen(engine):
    for name in ("a", "b"):
        await engine.call("Put", thread_id="t", checkpoint=pb.Checkpoint(id=name), follow_head=True)
    tag = {"thread_id": "t", "name": "good"}
    await engine.call("Tag", **tag, checkpoint_id="a", expected_checkpoint_id="")
    with pytest.raises(ConflictError):
        await engine.call("Tag", **tag, checkpoint_id="b", expected_checkpoint_id="")
    await engine.call("Tag", **tag, checkpoint_id="b", expected_checkpoint_id="a")
    with pytest.raises(ConflictError):
        await engine.call("Untag", **tag, expected_checkpoint_id="a")
    assert not (await engine.call("Untag", **tag, expected_checkpoint_id="b")).thread.tags


async def test_settings_are_changed_only_from_what_was_seen(engine):
    await engine.call("Put", thread_id="t", checkpoint=pb.Checkpoint(id="a"))
    first = {"labels": {"team": "a"}, "retention": {"keep_last": 0}}
    await engine.call("UpdateThread", thread_id="t", changes=first, expected={})
    for stale in ({}, {"labels": first["labels"]}, {"retention": first["retention"]}):
        with pytest.raises(ConflictError):
            await engine.call("UpdateThread", thread_id="t", remove_labels=["team"], expected=stale)
    assert not (await engine.call("UpdateThread", thread_id="t", remove_labels=["team"], expected=first)).thread.labels

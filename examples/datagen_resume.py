"""A data-generation pipeline is killed part-way, and resumes without repeating a step."""

import multiprocessing
import os
import signal
import tempfile

import ramet

ITEMS = ["cat", "dog", "owl"]
STEPS = {"draft": lambda text: f"a story about the {text}", "polish": str.capitalize}


def pipeline(uri, run_id, die_at=None):
    """Run the steps that have no checkpoint yet, and list them."""
    ran = []
    with ramet.DatagenStore.open(uri) as store:
        statuses = store.root_item_statuses(ITEMS)
        for item in ITEMS:
            if statuses.get(item) == "completed":
                continue
            stream = store.resume_stream if item in statuses else store.open_stream
            writer = stream(item, run_id=run_id, writer_epoch=run_id)
            state = store.fold_item(item)
            done = {position["step_name"] for position in state["completed"]}
            text = state["fields"]["text"]["value"]["value"] if done else item

            for index, (name, step) in enumerate(STEPS.items()):
                if name in done:
                    continue
                if (item, name) == die_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                text = step(text)
                position = {"step_name": name, "step_kind": "leaf", "index": index}
                field = {
                    "name": "text",
                    "field_type": "str",
                    "value": {"kind": "str", "value": text},
                }
                store.append_checkpoint(writer.step_completed(position, [field]))
                ran.append((item, name))
            store.append([writer.item_terminal("completed")])
    return ran


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        first = multiprocessing.Process(target=pipeline, args=(folder, "one", ("dog", "polish")))
        first.start()
        first.join()
        assert first.exitcode == -signal.SIGKILL

        ran = pipeline(folder, "two")
        assert ran == [("dog", "polish"), ("owl", "draft"), ("owl", "polish")]
        print("The second run did only", ran)

        with ramet.DatagenStore.open(folder) as store:
            dog = store.fold_item("dog")
            assert dog["fields"]["text"]["value"]["value"] == "A story about the dog"
            assert dog["last_attempt"] == 1
            assert store.overview()["completed_steps"] == {"draft": 3, "polish": 3}

"""Several processes write rollouts to one store at once, and a learner reads them."""

import tempfile
from concurrent.futures import ProcessPoolExecutor

import ramet

WORKERS, PROBLEMS = 4, 25


def work(uri, worker):
    with ramet.RolloutStore.open(uri) as store:
        for n in range(PROBLEMS):
            answer = 2 * n + worker % 2  # Every other worker is off by one.
            messages = [
                {"role": "user", "content": f"{n} + {n}?"},
                {"content": str(answer), "output_tokens": [answer], "reward": 1 - worker % 2},
                {"role": "artifact", "binary_payload": f"trace of {worker}".encode()},
            ]
            shared = {"rollout_id": f"{n}/{worker}", "problem_id": str(n), "policy_version": "v1"}
            # One call is one commit, so a reader never sees half a trajectory.
            store.add(shared | row | {"sequence_order": i} for i, row in enumerate(messages))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(WORKERS) as pool:
            list(pool.map(work, [folder] * WORKERS, range(WORKERS)))

        with ramet.RolloutStore.open(folder) as store:
            assert len(store.list()) == 3 * WORKERS * PROBLEMS
            group = store.list(filters={"problem_id": "7", "role": "assistant"})
            assert sorted(row["reward"] for row in group) == [0, 0, 1, 1]

            question, answer, trace = store.get_trajectory("7/2")
            assert (question["content"], answer["content"]) == ("7 + 7?", "14")
            assert store.get_blob(trace["id"]) == b"trace of 2"
            print(f"{WORKERS} workers wrote {len(store.list())} messages")

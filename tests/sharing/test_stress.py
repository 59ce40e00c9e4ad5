from stress import FAILURES, MISCHIEF, stress


def test_the_short_stress_run(tmp_path):
    counts = stress(tmp_path, processes=8, rounds=8, seed=1)
    assert [counts[name] for name in (*FAILURES, "leftovers after prune")] == [0] * 5
    assert all(counts[f"processes with {name.replace('_', ' ')}"] for name in MISCHIEF)
    faults = ("writers killed", "entries damaged", "wheel and header changes", "prune and clear commands")
    assert all(
        counts[name] for name in (*faults, "right lookups, in one state", "right kernels, in one state")
    )

import pytest

from leveret.server.resources import total_memory


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/system.slice/a.service", {"system.slice/a.service/memory.max": "1000"}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000", "memory.max": "2000"}),
        ("5:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_lowest_memory_limit_above_the_process_counts(tmp_path, membership, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert total_memory(tmp_path) == 1000

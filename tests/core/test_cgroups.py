import math

from fastrl.core.cgroups import core_quota, room_in_groups


def mock_process(folder, membership, file_system, groups, top="/", controller="memory"):
    """What Linux shows of a process and of the groups that it is in."""
    mount = folder / "control groups"
    for group, files in groups.items():
        (mount / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (mount / group / f"{controller}.{name}").write_text(f"{content}\n")
    escaped = str(mount).replace(" ", r"\040")
    (folder / "cgroup").write_text(membership)
    (folder / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 {top} {escaped} rw shared:4 - {file_system} cgroup rw\n"
    )
    return folder


def test_the_tightest_group_may_be_an_ancestor_that_others_have_filled(tmp_path):
    groups = {
        "jobs": {"max": 9000, "current": 8500, "stat": "file 900\nshmem 600\nactive_file 100\ninactive_file 200"},
        "jobs/7": {"max": 2000, "current": 500, "stat": "anon 500"},
        "jobs/7/step": {"max": "max", "current": 500, "stat": "anon 500"},
        "jobs/8": {"max": 10, "current": 0, "stat": "anon 0"},
    }
    assert room_in_groups(mock_process(tmp_path, "0::/jobs/7/step\n", "cgroup2", groups)) == [1500, 800]


def test_version_1_in_a_container_that_sees_part_of_the_tree(tmp_path):
    stat = "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 100\nhierarchical_memory_limit 4000"
    groups = {
        ".": {"limit_in_bytes": 2**63 - 4096, "usage_in_bytes": 1000, "stat": stat},
        "worker": {"limit_in_bytes": 3000, "usage_in_bytes": 900, "stat": stat},
    }
    membership = "5:cpu,cpuacct:/other\n4:memory:/docker/abc/worker\n0::/\n"
    assert room_in_groups(mock_process(tmp_path, membership, "cgroup", groups, "/docker/abc")) == [2500, 3400]


def test_a_limit_with_no_account_of_use_still_counts(tmp_path):
    assert room_in_groups(mock_process(tmp_path, "0::/\n", "cgroup2", {".": {"max": 700}})) == [700]


def test_no_limit_is_found_where_there_is_none(tmp_path):
    assert room_in_groups(tmp_path) == []
    assert room_in_groups(mock_process(tmp_path, "0::/../outside\n", "cgroup2", {".": {"max": 700}})) == []


def test_the_tightest_quota_of_processor_time_counts(tmp_path):
    assert core_quota(tmp_path) == math.inf
    groups = {"pod": {"max": "150000 100000"}, "pod/a": {"max": "400000 100000"}, "pod/a/b": {"max": "max 100000"}}
    assert core_quota(mock_process(tmp_path, "0::/pod/a/b\n", "cgroup2", groups, controller="cpu")) == 1.5


def test_a_quota_in_version_1(tmp_path):
    groups = {".": {"cfs_quota_us": -1, "cfs_period_us": 100000}, "job": {"cfs_quota_us": 100, "cfs_period_us": 50}}
    membership = "5:cpu,cpuacct:/job\n4:memory:/other\n"
    assert core_quota(mock_process(tmp_path, membership, "cgroup", groups, controller="cpu")) == 2

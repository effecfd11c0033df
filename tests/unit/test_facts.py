"""The GPU facts, on the output of stand-ins: none of this has been read from a GPU."""

import subprocess

import pytest

from gpulab import facts


@pytest.fixture
def read(tmp_path):
    """Run a fact's command with these programs, and with /sys and /proc below `tmp_path`."""

    def fact_of(kind, **programs):
        for name, script in programs.items():
            (program := tmp_path / name.replace("_", "-")).write_text(f"#!/bin/sh\n{script}")
            program.chmod(0o755)
        command = kind().command()
        for root in ("/sys/", "/proc/"):
            command = command.replace(root, f"{tmp_path}{root}")
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        said = subprocess.check_output(["sh", "-c", command], env=env, text=True).splitlines()
        return kind().process(said) if said else kind.default()

    return fact_of


def put(folder, **files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")


def test_gpus_and_nvswitches_are_told_from_other_devices(read, tmp_path):
    assert read(facts.NvidiaDevices) == []
    for address, vendor, pci_class, device in [
        ("0000:01:00.0", "0x10de", "0x030200", "0x2330"),
        ("0000:01:00.1", "0x10de", "0x040300", "0x22ba"),  # its audio
        ("0000:02:00.0", "0x10de", "0x068000", "0x22a3"),
        ("0000:03:00.0", "0x1a03", "0x030000", "0x2000"),
    ]:
        files = {"vendor": vendor, "class": pci_class, "device": device}
        put(tmp_path / "sys/bus/pci/devices" / address, **files)
    assert read(facts.NvidiaDevices) == [
        {"address": "0000:01:00.0", "kind": "gpu", "device_id": 0x2330},
        {"address": "0000:02:00.0", "kind": "nvswitch", "device_id": 0x22A3},
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"cuda_version": "13.4"},
        {"cuda_umd_version": "13.4"},
        {"cuda_version": "Deprecated; removed in CUDA 14.0", "cuda_umd_version": "13.4"},
    ],
)
def test_the_cuda_version_is_read_from_either_field(read, fields):
    xml = "".join(f"\t<{tag}>{text}</{tag}>\n" for tag, text in fields.items())
    smi = f"case $1 in --query) echo '{xml}';; *) echo 'H100, 615.71.09, 81559';; esac"
    assert read(facts.NvidiaDriver, nvidia_smi=smi) == {
        "version": "615.71.09",
        "cuda": "13.4",
        "on_host": True,
        "gpus": [{"name": "H100", "memory_mib": 81559}],
    }


def test_what_nvidia_smi_does_not_say_is_unknown(read):
    found = read(facts.NvidiaDriver, nvidia_smi="echo 'H100, [N/A], [N/A]'")
    assert (found["version"], found["cuda"]) == (None, None)
    assert found["gpus"] == [{"name": "H100", "memory_mib": None}]


def test_the_loaded_module_tells_the_driver_where_nvidia_smi_does_not(read, tmp_path):
    module = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  615.71.09  Release Build"
    put(tmp_path / "proc/driver/nvidia", version=module)
    assert read(facts.NvidiaDriver, nvidia_smi="exit 18")["version"] == "615.71.09"


@pytest.mark.parametrize(("value", "enabled"), [(None, False), ("\0", False), ("\1", True)])
@pytest.mark.parametrize(("said", "enrolled"), [("already", True), ("not", False)])
def test_secure_boot(read, tmp_path, value, enabled, said, enrolled):
    if value:
        put(tmp_path / "sys/firmware/efi/efivars", **{"SecureBoot-8be4df61": f"\6\0\0\0{value}"})
    found = read(facts.SecureBoot, mokutil=f'echo "$2 is {said} enrolled"')
    assert found == {"enabled": enabled, "dkms_key_enrolled": enrolled}

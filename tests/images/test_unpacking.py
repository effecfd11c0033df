"""What a pull leaves in the cache, and that it leaves nothing anywhere else."""

import io
import platform
import subprocess
import tarfile

import pytest

from gpulab.artifacts import conda
from gpulab.artifacts.oci import Image, ImageConfig
from gpulab.support.errors import LabError
from rig.archives import Link, layer
from standins import caches, upstream
from standins.artifacts import Store

APP = Image("registry.invalid/team/app", "v1", "app")


@pytest.fixture
def pull(registry, cache, monkeypatch):
    def pull(image=APP):
        with monkeypatch.context() as patch:
            patch.setenv("GPULAB_CACHE", str(cache))
            return image.entry(registry.address).ensure()

    return pull


def test_layers_are_applied_in_order_with_their_whiteouts(publish, pull):
    files = dict.fromkeys(["kept", "replaced", "deleted", "folder/deleted", "opaque/old"], "old")
    later = {"replaced": "new", "opaque/new": "new", "link": Link("/kept")}
    whiteouts = dict.fromkeys([".wh.deleted", ".wh.folder", "opaque/.wh..wh..opq"], "")
    publish(str(APP), layer(files), layer(later | whiteouts))
    root = pull() / "root"
    found = sorted(str(path.relative_to(root)) for path in root.rglob("*"))
    assert found == ["app", "kept", "link", "opaque", "opaque/new", "replaced", "tmp"]
    assert ((root / "kept").read_text(), (root / "replaced").read_text()) == ("old", "new")
    assert str((root / "link").readlink()) == "/kept"


def test_the_token_goes_to_the_registry_and_not_to_its_storage(publish, pull, registry):
    publish(str(APP))
    assert (pull() / "bin" / "app").read_text() == "a program"
    blobs = {(each.server, each.authorized) for each in registry.requests if "sha256:" in each.path}
    assert blobs == {("registry", True), ("storage", False)}


def test_the_stand_in_for_kai_runs_only_with_its_images_libraries(registry, pull, tmp_path):
    store, program = Store(tmp_path / "store"), upstream.built("etcd").ensure_program("etcd")
    registry.publish(str(APP), upstream.image(store, "kai", program), store.folder)
    entry = pull()
    done = subprocess.run([entry / "bin" / "app", "--version"], capture_output=True, text=True)
    assert done.returncode == 127 and "libstandin.so: cannot open" in done.stderr
    assert not (entry / "root" / upstream.DELETED).exists()


@pytest.mark.parametrize(("machine", "architecture"), [("aarch64", "arm64"), ("x86_64", "amd64")])
def test_the_image_is_that_of_this_machines_platform(
    registry, pull, tmp_path, monkeypatch, machine, architecture
):
    store = Store(tmp_path / "store")
    images = [
        store.image(each, [layer({"app": each})], Entrypoint=["/app"])
        for each in ("s390x", "arm64", "amd64")
    ]
    registry.publish(str(APP), store.index(*images), store.folder)
    pull()  # what is cached for one platform must not serve another
    subdir = conda.subdir()
    monkeypatch.setattr(conda, "subdir", lambda: subdir)  # crane itself must still run
    monkeypatch.setattr(platform, "machine", lambda: machine)
    entry = pull()
    assert (entry / "bin" / "app").read_text() == architecture
    assert ImageConfig.read(entry).digest == registry.manifest(str(APP), architecture)[0]


def test_an_index_without_this_platform_is_refused(publish, pull):
    publish(str(APP), architectures=["s390x"])
    with pytest.raises(LabError, match="app:v1: the image is not published for this platform"):
        pull()


def test_a_lone_image_of_another_platform_is_refused(registry, pull, tmp_path):
    store = Store(tmp_path / "store")
    image = store.image(upstream.OTHER_ARCHITECTURE, [layer({"app": ""})], Entrypoint=["/app"])
    registry.publish(str(APP), image, store.folder)
    with pytest.raises(LabError, match="app:v1: the image is not published for this platform"):
        pull()


FILE, FOLDER, SYMLINK, HARD_LINK = (
    tarfile.REGTYPE,
    tarfile.DIRTYPE,
    tarfile.SYMTYPE,
    tarfile.LNKTYPE,
)
#: Each is a list of layers. {up} and {outside} both name the folder that must stay as it is.
ESCAPES = {
    "a name with ..": [[(FILE, "{up}/new"), (FILE, "{up}/theirs")]],
    "an absolute name": [[(FILE, "{outside}/new"), (FILE, "{outside}/theirs")]],
    "a file through an absolute link": [[(SYMLINK, "out", "{outside}"), (FILE, "out/new")]],
    "a file through a relative link": [[(SYMLINK, "out", "{up}"), (FILE, "out/theirs")]],
    "a file through a lower layer's link": [[(SYMLINK, "out", "{outside}")], [(FILE, "out/new")]],
    "a file through two links": [[(SYMLINK, "a", "b"), (SYMLINK, "b", "{up}"), (FILE, "a/new")]],
    "a file over a link": [[(SYMLINK, "out", "{outside}/theirs"), (FILE, "out")]],
    "a folder over a link": [[(SYMLINK, "out", "{outside}"), (FOLDER, "out"), (FILE, "out/new")]],
    "an absolute hard link": [[(HARD_LINK, "out", "{outside}/theirs")]],
    "a relative hard link": [[(HARD_LINK, "out", "{up}/theirs")]],
    "a hard link to a link": [[(SYMLINK, "out", "{outside}/theirs"), (HARD_LINK, "two", "out")]],
    "a hard link through a link": [[(SYMLINK, "out", "{up}"), (HARD_LINK, "two", "out/theirs")]],
    "a whiteout with ..": [[(FILE, "{up}/.wh.theirs")]],
    "a whiteout through a link": [[(SYMLINK, "out", "{outside}")], [(FILE, "out/.wh.theirs")]],
    "an opaque link": [[(SYMLINK, "out", "{outside}")], [(FILE, "out/.wh..wh..opq")]],
    "an entrypoint that is a link": [[(SYMLINK, "app", "{outside}/theirs")]],
}


def raw_layer(members, **places):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for kind, name, *target in members:
            info = tarfile.TarInfo(name.format(**places))
            info.type, info.mode, info.linkname = kind, 0o777, "".join(target).format(**places)
            tar.addfile(info)
    return buffer.getvalue()


def state(folder):
    """A write, a change of mode and a new hard link each alter it."""
    stats = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (s.st_size, s.st_mode, s.st_nlink, s.st_mtime_ns) for path, s in stats.items()}


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_layer_changes_nothing_outside_its_folder(publish, pull, tmp_path, escape):
    (outside := tmp_path / "outside").mkdir()
    (outside / "theirs").write_text("not the image's")
    before = state(outside)
    places = {"outside": outside, "up": "../../../../outside"}  # from cache/tools/ENTRY/root
    publish(str(APP), *(raw_layer(members, **places) for members in ESCAPES[escape]))
    try:
        root = pull() / "root"
        assert (root / places["up"]).resolve() == outside.resolve()
    except LabError as error:  # to refuse such an image is as good as to contain it
        assert "app:v1: the image cannot be unpacked" in str(error)
    assert state(outside) == before


def test_a_loop_of_links_is_refused(publish, pull, cache):
    publish(str(APP), raw_layer([(SYMLINK, "a", "b"), (SYMLINK, "b", "a"), (FILE, "a/new")]))
    with pytest.raises(LabError, match="loop of links"):
        pull()
    assert caches.added(cache) == []


def test_a_hard_link_within_the_image_is_kept(publish, pull):
    publish(str(APP), raw_layer([(HARD_LINK, "usr/bin/same", "app")]))
    assert (pull() / "root/usr/bin/same").read_text() == "a program"

"""Timeouts and intervals, in seconds. Some that only one module uses are defined there."""

#: For an expected state to be reached.
EXPECT = 30.0
#: How long an expected state must then last.
HOLD = 1.0
#: How long a control's cluster must be steady in another state, at the least.
SETTLE = 2.0
#: For pods that run real containers, on top of EXPECT: a first pull of an image can be slow.
IMAGE_PULL = 90.0
#: For one request to the API server.
REQUEST = 30.0
#: How long a request is repeated while the connection, not the request, is at fault.
TRANSPORT = 3.0
#: For a connection to a registry or another host of downloads, before it counts as out of reach.
CONNECT = 4.0
#: For one that is in reach to send a manifest, or to begin an answer.
REGISTRY = 30.0
#: The pauses before a pull's second and third try.
PULL_PAUSES = (2.0, 5.0)
#: How long a build that stood in for images is used before their registry is asked again.
FALLBACK = 86400.0
#: How long a download may go without data.
DOWNLOAD = 60.0
#: For the API server and its nodes to come up.
CLUSTER = 120.0
#: For a component to be installed and to answer its probe.
COMPONENT = 300.0
#: For a host to be drained, and then for it to come back from a reboot.
REBOOT = 900.0
#: For the GPU Operator to build and load a driver on every node, one at a time.
DRIVER = 3600.0
#: For deleted objects to go.
DELETE = 90.0
#: On top of that, for each workload.
DELETE_EACH = 0.25
#: For a process to end by itself before it is killed.
STOP = 5.0
#: Between two frames of `status --watch`.
FRAME = 0.25
#: Between its checks of the components, and between a run's while a state holds.
RECHECK = 2.0
#: Between two polls of something that cannot be watched.
POLL = 0.05

"""A lab on this machine: host processes and simulated nodes. No Docker, no root."""

lab = [
    (
        "@local",
        {
            "target": "local",
            "components": ["kueue", "kai", "volcano", "lws", "grove"],
        },
    )
]

"""The `local` target: Kubernetes and the controllers as host processes, with KWOK nodes."""

module gpulab.dev/kai

go 1.26.3

require github.com/kai-scheduler/KAI-scheduler v0.16.9

module gpulab.dev/appwrapper

go 1.26.3

require github.com/project-codeflare/appwrapper v1.2.2

# The `local` lab, for a machine that does not run Linux. docs/targets.md says how to run it.
ARG BASE=python:3.12-slim-bookworm
FROM ${BASE}

RUN useradd --create-home --uid 1000 --shell /bin/bash student
USER student
ENV PATH=/home/student/.local/bin:$PATH
# Made here, so that a volume that is mounted on either belongs to this user.
RUN mkdir -p /home/student/.cache/gpulab /home/student/work
WORKDIR /home/student/work

COPY --chown=student . /tmp/gpulab
RUN python3 -m pip install --user --no-cache-dir --disable-pip-version-check /tmp/gpulab \
    && rm -rf /tmp/gpulab \
    && gpulab examples

CMD ["bash"]

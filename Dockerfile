FROM python:3.12.12-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/moorage \
    && /opt/moorage/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12.12-slim-bookworm
RUN useradd --create-home --uid 1000 moorage
# Compose's gateway keeps its token here, in a private file, as whichever user it is given.
RUN mkdir --mode=1777 /access
COPY --from=build /opt/moorage /opt/moorage
ENV PATH=/opt/moorage/bin:$PATH \
    PYTHONUNBUFFERED=1
USER 1000
WORKDIR /home/moorage
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8081/healthz')"]
ENTRYPOINT ["moorage"]
CMD ["worker", "--health-port", "8081"]

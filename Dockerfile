FROM python:3.15-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY app app
COPY templates templates
COPY static static
COPY migrations migrations
RUN python -m venv /opt/pairsift \
    && /opt/pairsift/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.15-slim
COPY --from=build /opt/pairsift /opt/pairsift
RUN useradd --uid 1000 --create-home pairsift \
    && install --directory --owner pairsift --group pairsift --mode 700 /workspace
ENV PATH=/opt/pairsift/bin:$PATH \
    PAIRSIFT_WORKSPACE=/workspace \
    PAIRSIFT_CURATOR=owner
USER 1000
WORKDIR /home/pairsift
VOLUME /workspace
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["pairsift"]
# Not loopback, so everything but /healthz needs a token.
CMD ["serve", "--host", "0.0.0.0", "--no-browser"]

# The API, dashboard and scheduler. No torch.
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/sysvec
COPY . /source
RUN /opt/sysvec/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[web]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home sysvec && install --directory --owner sysvec /models
COPY --from=build /opt/sysvec /opt/sysvec
ENV PATH=/opt/sysvec/bin:$PATH HF_HOME=/models PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8000
ENTRYPOINT ["sysvec-server"]
CMD ["web", "--host", "0.0.0.0"]

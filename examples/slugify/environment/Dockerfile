FROM python:3.12-slim
RUN command -v pytest || pip install --no-cache-dir pytest==8.4.1
WORKDIR /app

FROM python:3.11-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[service]" \
    && useradd --create-home equirec \
    && install --directory --owner equirec /data

USER equirec
WORKDIR /data
VOLUME /data
ENV NUMBA_CACHE_DIR=/home/equirec/kernels
# Compile the kernels now, rather than in each container's first run.
RUN equirec compile

EXPOSE 8080
ENTRYPOINT ["equirec"]
CMD ["serve", "--host", "0.0.0.0"]

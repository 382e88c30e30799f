FROM ${base}
${system}WORKDIR /app
COPY requirements.txt constraints.txt ./
RUN python3 -m pip install --no-cache-dir --requirement requirements.txt${pinned}
# remit itself comes from the bundle, and never from an index.
COPY lib lib
RUN python3 -m compileall -q lib \
    && echo /app/lib > "$$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/remit.pth" \
    && printf '#!/bin/sh\ncd /state/project 2>/dev/null\nexec python3 -I -m remit "$$@"\n' > /usr/local/bin/remit \
    && chmod 755 /usr/local/bin/remit \
    && useradd --non-unique --uid 1000 --create-home remit && install -d -o remit -m 700 /state
COPY project project
COPY bundle.json start Dockerfile .dockerignore .gcloudignore ./
RUN chmod -R a+rX /app
USER 1000
ENV HOME=/home/remit REMIT_STATE=/state REMIT_HOME=/state/home REMIT_ENV=production PYTHONUNBUFFERED=1
EXPOSE 8080
ENTRYPOINT ["python3", "-I", "/app/start"]
CMD ["--bind", "0.0.0.0"]

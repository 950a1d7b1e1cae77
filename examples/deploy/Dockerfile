# Put the tarball of `npm pack` beside this file. The image holds no config and no secret.
#
#   docker build -t rxhub:0.1.0 .
#   docker run -d --name rxhub --init --restart unless-stopped --stop-timeout 60 --memory 768m \
#     --read-only --cap-drop ALL -p 127.0.0.1:9464:9464 -v rxhub-state:/var/lib/rxhub \
#     -v /etc/rxhub:/etc/rxhub:ro -v /etc/rxhub-secrets:/etc/rxhub-secrets:ro rxhub:0.1.0
#   docker exec rxhub sh -c 'kill -HUP 1'    # reload; docker kill would turn the restarts off
#
# User 1000 must be able to read pipeline.yaml in the first folder, and hub-connection in the second.
FROM node:22-bookworm-slim AS install
WORKDIR /opt/rxhub
COPY rxhub-*.tgz rxhub.tgz
RUN npm install --omit=dev --ignore-scripts --no-audit --no-fund ./rxhub.tgz rxjs@7.8.2

FROM node:22-bookworm-slim
COPY --from=install /opt/rxhub/node_modules /opt/rxhub/node_modules
RUN install -d -o 1000 -g 1000 -m 700 /var/lib/rxhub
ENV STATE_DIRECTORY=/var/lib/rxhub
ENV CREDENTIALS_DIRECTORY=/etc/rxhub-secrets
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
VOLUME /var/lib/rxhub
EXPOSE 9464
HEALTHCHECK --start-period=30s --timeout=10s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9464/livez').then(({ ok }) => process.exit(ok ? 0 : 1))"]
# With no shell and no npx in between, so that signals reach it.
ENTRYPOINT ["/opt/rxhub/node_modules/.bin/rxhub"]
CMD ["run", "/etc/rxhub/pipeline.yaml", "--metrics-port", "9464", "--metrics-host", "0.0.0.0"]

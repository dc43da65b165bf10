# Set as Envoy's own advice on benchmarks asks: no statistics, request IDs or circuit breaking.
stats_config: {stats_matcher: {reject_all: true}}
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: @envoy-agent@}}
      per_connection_buffer_limit_bytes: 16777216
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: agent
                codec_type: HTTP2
                generate_request_id: false
                access_log:
                  - name: envoy.access_loggers.file
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
                      path: envoy-agent.access.log
                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: service, timeout: 30s}}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
  clusters:
    - name: service
      per_connection_buffer_limit_bytes: 16777216
      circuit_breakers: {thresholds: [{max_requests: 1000000000, max_pending_requests: 1000000000}]}
      load_assignment:
        cluster_name: service
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: @envoy-service@}}}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            alpn_protocols: [h2]
            tls_params: {tls_minimum_protocol_version: TLSv1_3, tls_maximum_protocol_version: TLSv1_3}
            tls_certificates:
              - certificate_chain: {filename: certs/clerk/svid.pem}
                private_key: {filename: certs/clerk/svid_key.pem}
            validation_context:
              trusted_ca: {filename: certs/bundle.pem}
              match_typed_subject_alt_names:
                - {san_type: URI, matcher: {exact: "spiffe://example.org/shop"}}

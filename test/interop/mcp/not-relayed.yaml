# Conformance scenarios for features that Postern does not relay; docs/mcp.md gives the reasons.
server:
  - logging-set-level
  - tools-call-with-logging
  - completion-complete
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - resources-subscribe
  - resources-unsubscribe

repo:
  namespace: rankrun
  api: v2.0

# The default, 1s, is also the least that any timer or retry then takes.
history.timerProcessorMaxTimeShift:
  - value: 100ms
# By default a busy workflow refuses a second query, and the SDK sends it again a second later.
history.MaxBufferedQueryCount:
  - value: 100

# The default, 1s, is also the least that any timer or retry then takes.
history.timerProcessorMaxTimeShift:
  - value: 100ms
# By default a busy workflow refuses a second query, and the SDK sends it again a second later.
# The answers travel in one message of at most 4 MB, so only a few may wait.
history.MaxBufferedQueryCount:
  - value: 4

# The default, 1s, is also the least that any timer or retry then takes.
history.timerProcessorMaxTimeShift:
  - value: 100ms

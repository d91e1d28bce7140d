rule_files: [alerts.yml]

tests:
  - name: a healthy site raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tagbridge"}', values: 1x420}
      - {series: 'tagbridge_server_up', values: 1 1 0 1x420}
      - {series: 'tagbridge_history_recording', values: 1x420}
      - {series: 'tagbridge_server_overflows_total', values: 2x420}
      - {series: 'tagbridge_tags', values: 100x420}
      - {series: 'tagbridge_tags_good', values: 99x420}
      - {series: 'tagbridge_lag_seconds', values: 2x420}
      - {series: 'tagbridge_history_room_seconds', values: 200x420}
      - {series: 'tagbridge_history_keep_seconds', values: 100x420}
      - {series: 'tagbridge_disk_free_bytes', values: 1e9x420}
      - {series: 'tagbridge_history_damaged_files', values: 0x420}
      - {series: 'tagbridge_server_clock_skew_seconds', values: -1x420}
      - {series: 'tagbridge_certificate_expiry_seconds', values: 1e8x420}
      - {series: 'tagbridge_calls_total{outcome="denied"}', values: 0+1x420}
      - {series: 'tagbridge_start_time_seconds', values: 0x420}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertstate="firing"}[7h]))
        eval_time: 7h
        exp_samples: []
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="tagbridge"}', values: 0x420}
      - {series: 'tagbridge_server_up', values: 0x420}
      - {series: 'tagbridge_history_recording', values: 0x420}
      - {series: 'tagbridge_server_overflows_total', values: 0+1x420}
      - {series: 'tagbridge_tags', values: 100x420}
      - {series: 'tagbridge_tags_good', values: 90x420}
      - {series: 'tagbridge_lag_seconds', values: 20x420}
      - {series: 'tagbridge_history_room_seconds', values: 50x420}
      - {series: 'tagbridge_history_keep_seconds', values: 100x420}
      - {series: 'tagbridge_disk_free_bytes', values: 1e8x420}
      - {series: 'tagbridge_history_damaged_files', values: 1x420}
      - {series: 'tagbridge_server_clock_skew_seconds', values: -60x420}
      - {series: 'tagbridge_certificate_expiry_seconds', values: 1e6x420}
      - {series: 'tagbridge_calls_total{outcome="denied"}', values: 0+5x420}
      - {series: 'tagbridge_start_time_seconds', values: 0+60x420}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 7h
        exp_samples: [{labels: '{}', value: 13}]

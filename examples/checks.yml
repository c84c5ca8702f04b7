# The tables of many_tables.py. Paths start at this file's folder.
history: ${HISTORY_URL:-drift.db}
notify: ["${NOTIFY_URL}"]

tables:
  flights:
    source: lake/flights
    batch_by: date
  weather:
    source: ${WEATHER_URL:-sqlite:///weather.db}
    table: readings
    batch_by: time
    key: [origin, time]
    ignore: [wind_gust] # a calm day has only a handful
  planes: # no batch_by, so each day's snapshot is a batch
    source: planes.csv
    key: [tailnum]

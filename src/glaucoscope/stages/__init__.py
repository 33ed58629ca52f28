"""The steps of one photograph: functions of arrays and values."""

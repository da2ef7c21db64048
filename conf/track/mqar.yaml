name: mqar

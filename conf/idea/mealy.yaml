name: mealy

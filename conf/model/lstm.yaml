name: lstm

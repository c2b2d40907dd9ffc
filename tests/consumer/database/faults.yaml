fail: { total: 1 }

"""`poseclock serve`: the gym station."""

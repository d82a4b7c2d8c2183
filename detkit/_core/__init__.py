"""What every other layer needs: errors, input checks, counts, threads, files and the timer."""

# Checks the image and the new volume, for a source that a second pod cannot mount.
check_target
report checked

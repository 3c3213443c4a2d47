<gravity>9.8</gravity>

# Text that does not say which encoding it is in, as read.csv leaves it.
cohort <- function(town, label) {
  table <- data.frame(town = c(town, "Leeds"), x = 1)
  table$site <- structure(1:2, levels = table$town, class = "factor")
  attr(table$x, "label") <- label
  table
}
latin1 <- cohort("B\xe2le", "Ferritin (\xb5g/L)")
saveRDS(latin1, "latin1_v2.rds", version = 2)
saveRDS(latin1, "latin1_v3.rds", version = 3)
saveRDS(cohort("B\xc3\xa2le", "Ferritin (\xc2\xb5g/L)"), "utf8_v2.rds", version = 2)

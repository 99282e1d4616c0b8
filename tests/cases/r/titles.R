# Variable labels as haven and Hmisc attach them, made with base R alone.
cohort <- data.frame(AGE = 61:63, tbil = c(9.5, 12, NA), blank = 1, plain = 2)
attr(cohort$AGE, "label") <- "  Age at   entry "
attr(cohort$tbil, "label") <- "Total bilirubin (\u00b5mol/L)"
attr(cohort$blank, "label") <- " "
cohort$smoking <- structure(
  c(2L, 1L, 2L), levels = c("never", "current"), label = "Smoking", class = c("labelled", "factor")
)
cohort$seen <- structure(c(16617, 16617, NA), label = "Last seen", class = c("labelled", "Date"))
cohort$race <- structure(
  c(1, 2, 1), label = "Race", labels = c(White = 1, Black = 2), class = "haven_labelled"
)
note <- "not a table"
saveRDS(cohort, "titles.rds")
save(note, cohort, file = "titles.RData")

# Checks on a whole column -------------------------------------------------------------------------

# Python knows when two spellings of an accented letter are one, and base R does not.
refuse_other_spellings <- function(model, column, x) {
  levels <- labels_of(model, column$column, "level")
  if (column$numeric || !length(levels)) return()
  unknown <- unique(x[!is.na(x) & is.na(place(x, levels))])
  doubtful <- unknown[grepl("[^ -~]", unknown, useBytes = TRUE)]
  if (length(doubtful)) fail("Column '", column$column, "' has '", doubtful[1], "', which may be another spelling of a level. Spell it as model/labels.csv does or, if it is none of those, trust that column.")
}

# Stop where a whole column is blank, coded otherwise than in training, or in another unit.
refuse_changes <- function(model, column, written, x) {
  refuse <- function(...) fail("Column '", column$column, "' ", ..., " If these patients really do differ so much, trust that column.")
  if (length(written) >= 100 && isTRUE(column$recorded >= 0.25) && all(is.na(written))) refuse("is blank in every row, but was often recorded in training.")
  levels <- model$labels[model$labels$column == column$column & model$labels$role == "level", ]
  x <- x[!is.na(x)]
  if (nrow(levels) && length(x)) {
    known <- place(x, levels$label)
    new <- x[is.na(known)]
    share <- length(new) / length(x) - (1 - sum(levels$share))
    renamed <- share >= 0.1 && length(new) >= 5 && any(!is.na(known)) && !all(which(levels$share >= 0.1) %in% known)
    recoded <- if (column$kind == "flag") share > 0.5 || (share >= 0.01 && length(new) >= 2) else renamed || (share > 0.5 && length(unique(new)) >= 2)
    if (length(new) && recoded) refuse("is coded otherwise than in training, where it was ", toString(head(levels$label)), ". Here it also holds ", toString(head(unique(new))), ".")
  }
  if (is.na(column$size) || length(written) < 3) return()
  if (column$low > column$size / 5 && sum(x == 0) >= max(5, 0.05 * length(x), 5 * column$zeros * length(x))) refuse("has a pile of 0, which training did not. Blank them if they mean missing.")
  written <- written[!written %in% c(0, NA)]
  x <- x[!x %in% c(0, as.numeric(labels_of(model, column$column, "true")))]
  least <- if (column$low > 0 && column$zeros < 0.05) 1.9 else 7
  factor <- function(part) exp(abs(log(median(abs(part)) / column$size)))
  rescaled <- FALSE
  if (length(written) >= 3 && factor(written) >= least) {
    tenfold <- factor(written) >= 7 && length(written) >= 20
    outside <- sum(written < column$low | written > column$high)
    rescaled <- outside >= max(3, length(written) / if (tenfold) 7 else 3) || (tenfold && median(abs(written)) < column$size)
  }
  for (beyond in list(x < column$low, x > column$high)) {
    apart <- x[beyond & is_far(column, x)]
    rescaled <- rescaled || (length(apart) >= max(5, 0.05 * length(x), 0.75 * sum(beyond)) && factor(apart) >= least)
  }
  if (rescaled) refuse("seems to be in another unit, or to hold a code for missing. In training most values were from ", signif(column$low, 3), " to ", signif(column$high, 3), ".")
}

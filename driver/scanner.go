package driver

// Scanner returns the rows in the manner of database/sql. The Iter must not be used after that.
func (iter *Iter) Scanner() Scanner {
	if iter == nil {
		return nil
	}
	return &scanner{iter: iter, page: iter.page.Scanner()}
}

type scanner struct {
	iter *Iter
	page Scanner // the driver's, over the present page
	// read is set while the present row is yet to be counted. It is counted
	// late, so that the call does not end before the row is scanned.
	read bool
}

func (s *scanner) Next() bool {
	iter := s.iter
	if s.read {
		s.read = false
		iter.consumed()
	}
	if !iter.advance() {
		return false
	}
	if iter.position == 0 {
		s.page = iter.page.Scanner()
	}
	if !s.page.Next() {
		return iter.fail(pageError(&iter.page))
	}
	s.read = true
	return true
}

func (s *scanner) Scan(dest ...any) error {
	return s.iter.scanRow(dest, s.page)
}

func (s *scanner) Err() error {
	if s.read {
		s.read = false
		s.iter.consumed()
	}
	return s.iter.Close()
}

from mrfisher.cli import main

raise SystemExit(main())
